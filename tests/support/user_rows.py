"""Made-up rows in the layout of verl's preprocessors, as a user would bring them."""

import itertools

import pyarrow as pa
import pyarrow.parquet as pq

GSM8K = "openai/gsm8k"
SYSTEM = {"role": "system", "content": "You help Hana with sums."}
HASHES = 'Let\'s think step by step and output the final answer after "####".'


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), path)
    return str(path)


def row(source, messages, gold, index, answer="", **columns):
    info = {"split": "train", "index": index, "answer": answer, "question": messages[-1]["content"]}
    reward = {"style": "rule", "ground_truth": gold}
    return {
        "data_source": source,
        "prompt": messages,
        "ability": "math",
        "reward_model": reward,
        "extra_info": info,
    } | columns


def sums(count=24, source=GSM8K, **columns):
    """Up to 144 rows that can be composed. Their answers are 17 and 19 in turn."""
    names, things = ("Ada", "Ben", "Cleo", "Dev", "Eli", "Fay"), ("apples", "books", "coins", "pens")
    rows = []
    for index, (_, thing, name) in zip(range(count), itertools.product(range(6), things, names), strict=False):
        gold, first = (17, 19)[index % 2], 3 + (index // 24 + index // 2) % 6
        problem = f"{name} has {first} {thing} and buys {gold - first} more. How many {thing} does {name} have now?"
        messages = [SYSTEM, {"role": "user", "content": f"{problem} {HASHES}"}]
        rows.append(row(source, messages, str(gold), index, f"{first} + {gold - first}\n#### {gold}", **columns))
    return rows


def chats(count=8, source="chat", **columns):
    """Rows of several turns, which cannot be composed. Every other one accepts both 17 and 19."""
    return [
        row(
            source,
            [
                {"role": "user", "content": f"Gus wants a prime for game {index}."},
                {"role": "assistant", "content": "How large?"},
                {"role": "user", "content": f"Just under twenty, for game {index}. {HASHES}"},
            ],
            "17",
            index,
            ("17", "17 or 19")[index % 2],
            **columns,
        )
        for index in range(count)
    ]
