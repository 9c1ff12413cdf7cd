"""Invented sources in the styles of public RL sets. Each is a list of (prompt, gold) pairs."""

SEARCH = (
    "Answer the given question. Reason inside <think> and </think> first. You may look things up with <search> query "
    "</search>. Give the answer inside <answer> and </answer>. Question: "
)
TRIVIA = [
    ("In which year did the ship that carried 300 sailors and 40 guns sink off Cape Varn?", "1744"),
    ("how many episodes are in season 4 of the harbour girls?", "22"),
    ("Who directed the 1987 film in which 12 jurors spend 3 days in a lighthouse?", "Mara Quist"),
    ("What is the population of the town that lies 25 miles north of Elmsford?", "12,480"),
    ("How many goals did the striker who scored 3 times in 2 finals score in total?", "214"),
    ("When was the bridge over the Tessel opened?", "March 3, 1931"),
    ("How many seats has the arena where the Lorne Otters play?", "9150"),
    ("Which mission followed Kestrel 11?", "Kestrel 12"),
    ("what is the area of the largest lake in norland?", "412 km2"),
    ("Are Dunmore and Ashby both in the same county?", "yes"),
]
NOT_MATHEMATICS = {
    "search": [(SEARCH + question, {"target": [gold]}) for question, gold in TRIVIA],
    "countdown": [
        (
            f"Using the numbers [{a}, 7, 4], create an equation that equals {7 * a + 4}. You can use +, -, * and /. "
            "Find it in <think> </think> tags, and return it as <answer> (1 + 2) / 3 </answer>.",
            str(7 * a + 4),
        )
        for a in range(11, 19)
    ],
    "countdown_german": [
        (f"Wie viel Rechnen braucht es? Bilde {7 * a + 4} aus {a}, 7 und 4.", str(7 * a + 4)) for a in range(11, 19)
    ],
    "knights": [
        (f'You meet {n} islanders. Ada says, "Bo lies or 2 of us do." Who is a knight?', f"Ada, Bo and {n - 2} more")
        for n in range(3, 9)
    ],
    "ifeval": [
        (f"Write a letter to a friend. Use exactly {n} bullet points and at most 300 words.", f'{{"N": {n}}}')
        for n in range(3, 9)
    ],
    "essays": [(f"Write {n} paragraphs about trains, each with more than 40 words.", "1") for n in range(3, 9)],
    "letters": [
        (f'How many times does the letter "e" appear in the text: "we saw {n} geese and seven deer"?', "9")
        for n in range(13, 19)
    ],
    "word_sorting": [(f"Sort these {n + 3} words: pear, fig{', date' * n}, yam", "date, fig, pear") for n in range(6)],
    "sudoku": [
        (f"Solve this 4x4 sudoku:\n{n} _ _ 4\n_ 4 _ _\n2 _ 4 _\n_ {m} _ 1", "1 2 3 4\n3 4 1 2\n2 1 4 3\n4 3 2 1")
        for n in (1, 2, 3)
        for m in (2, 3)
    ],
    "relay": [
        (f"{opening} A polygon has $T + 6$ sides. How many diagonals has it?", "54")
        for opening in (
            "Let $T = TNYWR$.",
            r"Let $T = \text{NYWR}$.",
            "Let $T$ be the number that your neighbour hands you.",
            "Let $T$ be the number on the slip from the seat ahead.",
            "Let T denote the answer of the previous team.",
            "Let $T$ be the value passed back.",
            "Wait for the slip.",
            "Let $T$ be your partner's answer.",
            "You will receive a number $T$ in a minute.",
            "$T$ is the result sent by Player 2.",
        )
    ],
}
MATHEMATICS = {
    "chinese": [
        ("一艘船每次运37辆车，运了6次，一共运了多少辆车？", "222"),
        ("长方形的长是19厘米，宽是8厘米，它的周长是____厘米。", "54"),
        ("已知 $x+y=14$，$x-y=6$，则 $xy=$", "40"),
        ("一个数的4倍是92，这个数是（ ）。", "23"),
        ("计算：125×16÷25", "80"),
        ("果园有梨树48棵，桃树比梨树多17棵。桃树有几棵？", "65棵"),
    ],
    "gym_arithmetic": [
        (f"State the final answer to this arithmetic problem: {n} - 17 + 46 =", str(n + 29)) for n in range(61, 67)
    ],
    "gym_legs": [
        (f"How many legs are there in total if you have {n} goats, 7 hens?", str(4 * n + 14)) for n in range(13, 19)
    ],
    "russian": [(f"У Маши {n} яблок, и она купила ещё 7. Сколько стало?", str(n + 7)) for n in range(21, 27)],
    "german": [
        (f"Ein Bäcker hat {n} Brötchen und verkauft 28. Wie viele bleiben?", str(n - 28)) for n in range(91, 97)
    ],
}


def verl_rows(source, pairs):
    return [
        {
            "data_source": source,
            "prompt": [{"role": "user", "content": prompt}],
            "reward_model": {"style": "rule", "ground_truth": gold},
        }
        for prompt, gold in pairs
    ]
