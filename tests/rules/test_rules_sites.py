"""Problems are written with marks: «7» must be a Site, ‹7› must be refused, and other numbers may be either."""

import re

import pytest

from verl_composition.analysis.rules import NoSite, analyse, candidate_sites


def read(marked, answer="987654"):
    """The Seed, and the positions of the numbers that must be offered and of those that must not."""
    positions, problem = {"«": [], "‹": []}, ""
    for piece in re.split("([«»‹›])", marked):
        if piece in positions:
            positions[piece].append(len(problem))
        elif piece not in ("»", "›"):
            problem += piece
    return analyse(problem, answer, trusted=True), positions["«"], positions["‹"]


def covered(sites):
    return {position for site in sites for span in site.spans for position in range(span.start, span.end)}


def masked(problem, value):
    [site] = [site for site in candidate_sites(problem, "987654") if site.value == value]
    for span in reversed(site.spans):
        symbol = "Y" if span.in_math else "<Y>"
        problem = problem[: span.start] + span.before + symbol + span.after + problem[span.end :]
    return problem


HAZARDS = {
    "drawing": [
        "A plot of «46» acres is sold. [asy] size(‹130›); draw((‹0›,0)--(‹8›,‹5›)); [/asy] What is half of it?",
        r"Side $AB = ‹13›$ and paint costs «27» dollars a foot. What is the cost? [asy] label('13', (1,2)); [/asy]",
        r"Side $AB = ‹13›$ and $BC = «27»$. Find $AC$. [asy] draw((0,0)--(13.0,0)); [/asy]",
        r"The radius is $«19»$. Find the area. \begin{tikzpicture} \draw (0,0) circle (‹25›); \end{tikzpicture}",
        "The radius is «19». Find the area. [asy] draw(circle((0,0), ‹25›));",
        r"The radius is «19». Find the area. \begin{asy} size(‹120›); \end{asy}",
    ],
    "subscript": [
        r"If $x_‹3› + A_{‹15›} = «58»$, find $a_{n+‹4›}$.",
        r"How heavy are «14» drops of H_‹2›O, or of $\mathrm{C}_{‹6›}$?",
        r"Find $\sum_{k=‹3›}^{«40»} k$.",
        "Points P‹3› and P‹4› are «19» apart. How far is the midpoint from each?",
        "If x<sub>‹3›</sub> = «17» m<sup>‹4›</sup>, what is twice that?",
    ],
    "label": [
        "Locker #‹17› holds «23» books. How many covers?",
        "Bus ‹42› carries «37» people along Route ‹66›. How many hands?",
        "Apollo ‹13› carried «29» crates. How many corners?",
        "A ‹3›D printer makes «18» cups a day. How many in a week?",
        "On day ‹4› he ran «17» miles. How many feet?",
        "Team ‹7› scored «31» goals. How many halves?",
        "Warehouse ‹12› stores «340» crates. What is a quarter of that?",
        "A COVID-‹19› ward has «26» beds. How many legs?",
        "In Figure $‹3›$ the side is $«14»$. [asy] draw(A--B); [/asy] Find the area.",
        "Player No. ‹23› scores «41» times. How many points?",
        "Ann gave Tom «15» apples. How many halves can he cut?",
        "Each day «15» birds arrive. How many in a week?",
        "An iPhone ‹12› costs $«640». What is half of that?",
        "The grade ‹8› students plant «46» trees. How many is half?",
    ],
    "date": [
        "Since ‹1998› a farm has kept «260» hens. How many legs?",
        "Between ‹2004› and ‹2009› a town of «800» people doubled. How many live there?",
        "On ‹14› March a shop sold «86» hats. How many is half?",
        "On Sept. ‹3›, ‹2011›, a shop sold «86» hats. How many is half?",
        "On ‹5›/‹9›/‹2003› a shop sold «86» hats. How many is half?",
        "On ‹2021›-‹03›-‹15› a shop sold «86» hats. How many is half?",
        "The ‹2008› Olympics had «28» sports. How many pairs?",
        "A ‹2015› model car goes «45» miles an hour. How far in a day?",
        "By ‹2030›, a town will have «45» schools. How many is a third?",
        r"In $‹1990›$ a chip had $«64»$ pins. How many is half?",
        "At the ‹1998› county fair «86» hats were sold. How many is half?",
        "After the flood of ‹1953›, «86» houses stood. How many is half?",
        "Dana's ‹1967› truck carries «86» crates. How many is half?",
        "‹2019›届有«48»名学生，一半是多少？",
        "Find the sum of the divisors of «1998».",
        "A bike costs $«2015». What is a fifth of the price?",
        "‹2019›年‹3›月，某校有«48»名学生，一半是多少？",
    ],
    "ordinal": [
        r"The ‹21›st, $‹22›$nd, $‹23›^\text{rd}$, $‹24›^{th}$ and ‹25›-th rows have «18» seats. How many in all?",
        r"The $‹30›^{\rm th}$ and $‹40›^{\mathrm{th}}$ pupils own «18» pens. How many is half?",
        "He ate ‹2›/‹3›rds of «18» plums. How many?",
        "第‹5›排有«18»个座位，一半是多少？",
        "The ‹7›ᵗʰ and ‹8›<sup>th</sup> rows have «18» seats. How many in all?",
    ],
    "digits": [
        r"The numeral $‹4›B‹38›$ is a multiple of $«17»$. Find $B$.",
        r"The number $\overline{‹7›x‹6›}$ is a multiple of $«17»$. Find $x$.",
        r"The three-digit number $‹54›n$ is a multiple of $«17»$. Find $n$.",
        r"For which digit is $‹3538›\text{A}$ a multiple of $«17»$?",
        r"Which digit makes ‹47›_‹2› a multiple of «17»?",
        r"Which digit makes $‹73›\square‹4›$ a multiple of «17»?",
        r"Which digit makes ‹73›*‹4› a multiple of «17»?",
        r"Which digit $d$ makes $‹2›,‹45›d$ a multiple of «17»?",
        r"Agent ‹007› has «17» cars. How many wheels?",
        r"Find $A$. \[\begin{array}{ccc} & ‹4› & A \\ + & ‹3› & ‹8› \\ \hline & ‹7› & ‹9› \end{array}\]",
        r"Find the mean. \begin{tabular}{c|c} Stem & Leaf \\ ‹4› & ‹7› \\ ‹5› & ‹3› \end{tabular}",
        r"Add $«37»$ to $\overline{ab}‹5›$.",
    ],
    "repeating": [
        r"Multiply $‹3›.\overline{‹45›}$ by $«88»$.",
        r"Multiply $‹0›.\dot{‹6›}$, $.\bar‹7›$ and $«88»$.",
        r"Multiply $‹0›.‹2323›\ldots$ by $«99»$.",
        "Multiply ‹0›.(‹27›) by «88».",
        r"Multiply $1.2(‹45›)$, $‹7›,(‹3›)$ and $‹8›,\overline{3}$ by $«110»$.",
        r"Multiply $‹4›.\overset{.}{‹7›}$ by $«36»$.",
    ],
    "base": [
        r"Add $«57»$ to $‹1011›_{2}$, $(‹734›)_8$ and $‹7›C_{16}$.",
        "Add «57» to ‹1011›₂.",
        "Write the base-«7» numeral ‹2143› in decimal.",
        "What is the binary number ‹110101› in decimal?",
        r"Add $«57»$ to $‹243›_{\text{five}}$.",
        r"Add $«57»$ to $‹243›_b$.",
    ],
    "mixed": [
        r"What is $«28»$ times $‹3› \dfrac{‹1›}{‹4›}$, plus $‹5›\tfrac‹7›‹8›$?",
        r"What is «28» times ‹3›$\frac{‹1›}{‹4›}$?",
        r"What is $«28»$ times $‹3›\,\frac{‹5›}{‹9›}$?",
        "What is «28» times ‹7›-‹3›/‹4›, or ‹6› and ‹5›/‹8›, or ‹9›½?",
        "A trip takes ‹4› and a half hours at «28» miles an hour. How far is it?",
        r"What is $«28»$ times $‹3›{1\over ‹4›}$, ${‹5›}\frac{‹6›}{‹7›}$ or $‹8›\nicefrac{‹9›}{‹11›}$?",
        r"What is «28» times \(‹3›\) \(\frac{‹5›}{‹8›}\), $‹4›\displaystyle\frac{1}{‹6›}$ or $‹7›\text{ }\frac1‹9›$?",
    ],
    "grouped": [
        r"Divide $«6{,}400»$ by $«10,\!016»$.",
        "A city of ‹750› ‹000› has «38» parks. How many people per park?",
        r"Find the slope «14» line through $[‹10›,‹300›]$.",
        r"Find the greatest common divisor of $‹120›,‹180›$ and $«42»$.",
        "A rod of ‹2›,‹5› m is cut in «14». How long is a piece?",
        r"A rod of $‹3›{,}‹75›$ m is cut in «14». How long is a piece?",
        r"Divide $‹12›, \! ‹500›$ or $‹17›\thinspace ‹800›$ by $«34»$.",
        "A car costs $‹14›, ‹500› or $‹12›.000, and ‹17›, 000 are sold in «36» towns. How many per town?",
        "The sides of a triangle are ‹65›,119,156. Add «14» to its perimeter.",
    ],
    "decimal": [
        "Multiply ‹6›.‹2›e‹5› by «80».",
        "Multiply ‹4›e‹5› by «80».",
        "She has «80». Then she buys «17». How many has she?",
        r"Multiply $‹3›.‹14›$ by $«80».$",
        "Multiply $‹4› . ‹35›$, $‹12›. ‹75›$ and $‹6›{.}‹45›$ by $«80»$.",
    ],
    "clock": [
        "From ‹7› p.m. to ‹11›pm, or ‹9› to ‹10› AM, a tap gives «26» cups. How many is half?",
        "At ‹8› o'clock, or ‹13›:‹45›:‹20›, there are «26» cups. How many is half?",
        r"At $‹6›{:}‹30›$ or $‹4›\colon‹15›$ there are «26» cups. How many is half?",
        "小明‹8›点‹30›分出发，每分钟走«65»米，一小时走多少米？",
        "At half past ‹8›, ‹9›h‹45› or ‹7› in the morning there are «26» cups. How many is half?",
        "Boys and girls are in the ratio «7»:«15». What share are boys?",
        "At ‹7›：‹25› there are «26» cups. How many is half?",
    ],
    "juxtaposed": [
        r"Solve $1/‹6›x = «35»$.",
        r"Solve $«35» \sin ‹6›x = 1$.",
        r"Solve $(x+1)‹6› = «35»$.",
        "He has ‹3›x as many as her «35». How many?",
        "It takes ‹10›-‹15› minutes for «35» pies. How long at most?",
        "He earns $‹40›k and spends $«350». What is left?",
        "Lena has US$‹73› and R$ ‹28›, and buys «14» pens. What is left?",
        r"Solve $\operatorname{tg} ‹6› x + \sin^{10} ‹9›x = «35»$.",
    ],
    "notation": [
        r"A box of $«84»\,\mathrm{m}^{‹3›}$, $cm^‹4›$, ft$^‹5›$ or $\text{s}^{-‹6›}$. What is half?",
        r"A box of «84» cm^‹3›, or m‹4›, or \text{in^‹5›}. What is half?",
        r"Find $\tan^{-‹1›} «26» + \sin^‹3› x + f^{(‹4›)}(x) + A^{-‹1›}$ in $\mathbb R^‹5›$.",
        r"Light goes $3 \times ‹10›^‹8›$ m a second. How far in «26» seconds?",
        r"How many neutrons are in «26» of $^{‹14›}C$ or $Fe^{‹3›+}$?",
        r"Solve $«26» \mathbf{v} = \mathbf{‹0›}$.",
        r"How many of «26» directions lie in the (‹111›) plane?",
    ],
    "format": [
        "Divide «58» by «13», to the nearest ‹100›.",
        "Divide «58» by «13», correct to ‹4› significant figures.",
        "Divide «58» by «13», to ‹three› decimal places.",
        "Divide «58» by «13». Round to ‹4› places.",
        r"Invert $«8»$ modulo $35$. (Give an answer between ‹0› and ‹34›, inclusive.)",
        r"Invert $«8»$ modulo $35$. Express it as a residue from $‹0›$ to $‹34›$.",
        r"Write $\sqrt{«98»}$ in the form $a\sqrt{‹7›}$.",
        "把«58»除以«13»，结果保留‹3›位小数。",
        "Find the least multiple of «17» above «58». If there is none, write $-‹7›$ as your answer.",
    ],
    "example": [
        r"Let $a \star b = ab + a$ (e.g., $‹4› \star ‹6› = ‹28›$). Find $«15» \star «37»$.",
        r"Let $s(n)$ be the digit sum, so that $s(‹352›) = ‹10›$, for example. Find $s(«9876»)$.",
        r"Let $s(n)$ be the digit sum. Thus $s(‹352›) = ‹10›$. Find $s(«9876»)$.",
        r"Find $«15»^3$. Hint: $‹14›^3 = ‹2744›$. Add ‹631›.",
        r"A palindrome, like ‹4884›, reads the same both ways. How many are below «700»?",
        r"How often is a nine written below «500»? (The number ‹99›, for example, counts twice.)",
        "Numbers like ‹1331› are palindromes. How many are below «600»?",
    ],
    "numbering": [
        "‹14›. A florist has «31» tulips. How many is double? (‹6› marks)",
        "‹3›) A florist has «31» tulips. How many is double?",
        "Find $n$:\n‹3›. $n$ exceeds «140».\n‹4›. $n$ is prime.",
        r"Solve \[x + y = «61» \tag{‹4›}\] with \[x - y = «23» \qquad (‹5›)\] using equation (‹6›).",
        "(‹2007› AMC ‹12›) A florist has «31» tulips. How many is double? See https://example.org/p/‹88›",
        "Question ‹9›: A florist has «31» tulips. How many is double?",
        "（‹5›分）花店有«31»朵花，两倍是多少？",
        "‹8›. [‹7›] A florist has «31» tulips. How many is double?",
        "‹14› Given that $x + «31» = «58»$, find $x$.",
        r"$‹4› \cdot ‹37›$ A florist has «31» tulips. How many is double?",
        "‹12› (2004 Finals) A florist has «31» tulips. How many is double?",
        "## Task ‹4› - ‹170624›\n\nA florist has «31» tulips. How many is double?",
        "«14» Girl Scouts sell cookies. How many hands have they?",
    ],
    "layout": [
        r"Add $«61» \vspace{‹12›pt} \\[‹3›ex] \rule{‹4›cm}{‹5›mm} \kern ‹6›pt$ to $«23»$.",
        r"Add «61». \begin{tabular}{*{‹4›}{c}|p{‹30›mm}} \multirow{‹5›}{‹6›em}{a} \\ \cline{‹7›-‹8›} \end{tabular}",
        r"Solve $\color[RGB]{‹200›,‹30›,‹40›} x + «23» = «61»$.",
    ],
    "hyphens": [
        "A lock opens with $‹7›-‹4›-‹8›$, and «26» codes are tried. How many fail?",
        r"A $‹30›^\circ-‹60›^\circ-‹90›^\circ$ triangle has a hypotenuse of «26». Find its area.",
        "A $‹5›$-$‹12›$-$‹13›$ triangle is scaled by «26». Find its area.",
    ],
    "small": ["A tank holds ‹1› cubic yard and ‹2› bags hold «26» each. How much is left after ‹0› days?"],
    "pattern": [
        r"How many terms are in $‹4›, ‹11›, ‹18›, \ldots, «704»$?",
        "How many terms are in ‹4›, ‹11›, ‹18›, ..., «704»?",
        "How many terms are in ‹4›, ‹11›, ‹18›, …, ‹697›, ‹704›?",
        r"Add «140» to $\frac{1}{‹3›} + \frac{1}{‹9›} + \frac{1}{‹27›} + \dotsb$.",
        r"Find $‹5›^2 + ‹6›^2 + \cdots + «40»^2$.",
        r"Find the first term above «300» of $‹5›$, $‹8›$, $‹14›$, $\dots$.",
        "A pile has ‹5› cans, then ‹9›, then ‹13›, and so on. How many are in «20» piles?",
    ],
    "text_in_math": [r"Find $x$ if $x = «45» \text{ for ‹9› days}$."],
    "constant": [
        "There are ‹60› minutes in an hour. How many are in «23» hours?",
        "A week has ‹7› days. How many are in «23» weeks?",
        "Given that 1 yard = ‹3› feet, how many feet are «23» yards?",
        "A day lasts ‹24› hours. How many hours are in «23» days?",
        "A standard ‹6›-sided die is rolled «23» times. What total is expected?",
        "From a ‹52›-card deck «17» cards are dealt. How many remain?",
        "There are ‹12› eggs in a dozen. How many are in «23» dozen?",
        "The alphabet has ‹26› letters. How many pairs avoid «9» of them?",
        "Each of the ‹8› sides of an octagon is «23» long. Find its perimeter.",
        r"Taking $\pi$ as $‹22›/‹7›$, find the area of a circle of radius «21».",
        "A year has ‹365› days, and a hen lays «3» eggs on each. How many is that?",
        "There are ‹100› cents in a dollar. How many are in «23» dollars?",
    ],
    "word": [
        "Ann has «seven» bags of ‹three› hundred beads, and ‹one› is lost. How many are left?",
        "She eats ‹three›-fifths of «twenty-five» plums. How many?",
    ],
}


@pytest.mark.parametrize(
    "marked", [pytest.param(case, id=f"{kind}-{n}") for kind, cases in HAZARDS.items() for n, case in enumerate(cases)]
)
def test_hazards_are_refused_and_the_quantities_beside_them_are_not(marked):
    seed, wanted, refused = read(marked)
    # Only the best Sites are kept, so a refusal is tested with the others spelled in a way that cannot be a Site.
    alone, _, refused_alone = read(re.sub("«[^»]*»", "1.5", marked))
    assert not covered(seed.sites) & set(refused)
    assert not covered(alone.sites) & set(refused_alone)
    assert not wanted or covered(seed.sites) & set(wanted)


@pytest.mark.parametrize(
    "problem, value, expected",
    [
        (r"Find $\frac34$.", 3, r"Find $\frac{Y}4$."),
        (r"Find $\frac 34$.", 4, r"Find $\frac 3{Y}$."),
        (r"Find $\frac x7$.", 7, r"Find $\frac x{Y}$."),
        (r"Find $\binom52$.", 5, r"Find $\binom{Y}2$."),
        (r"Find $\log_28$.", 2, r"Find $\log_{Y}8$."),
        (r"Find $\log_28$.", 8, r"Find $\log_2 Y$."),
        (r"Find $\sqrt7 + x^9$.", 9, r"Find $\sqrt7 + x^{Y}$."),
        (r"Find $\sqrt[3]{54}$.", 54, r"Find $\sqrt[3]{Y}$."),
        (r"Solve $6x = 1$.", 6, r"Solve $Y \cdot x = 1$."),
        (r"Expand $6(x+1)$.", 6, r"Expand $Y \cdot (x+1)$."),
        (r"Square \(6 \sqrt3\).", 6, r"Square \(Y \cdot \sqrt3\)."),
        (r"Find \[a\cdot5\]", 5, r"Find \[a\cdot Y\]"),
        (r"Find $-7^2$.", 7, r"Find $-Y^2$."),
        (r"Find \begin{align*} x &= 14 \end{align*}", 14, r"Find \begin{align*} x &= Y \end{align*}"),
        (r"Find $a$$b = 14$.", 14, r"Find $a$$b = Y$."),
        (r"Find $$a = 14$$ or 15.", 15, r"Find $$a = 14$$ or <Y>."),
        (r"Find \frac{14}{x}.", 14, r"Find \frac{Y}{x}."),
        (r"Take 20$\%$ of it.", 20, r"Take <Y> $\%$ of it."),
        ("Walk 5km.", 5, "Walk <Y> km."),
        ("Walk 1,200 m.", 1200, "Walk <Y> m."),
        ("Lena has $73 and spends $28.", 73, "Lena has <Y> dollars and spends $28."),
        ("Lena has $8.00.", 8, "Lena has <Y> dollars."),
        ("Lena has $73 dollars.", 73, "Lena has <Y> dollars."),
        ("Lena has a $20 bill.", 20, "Lena has a <Y>-dollar bill."),
        ("Lena has 73$.", 73, "Lena has <Y> dollars."),
        (r"It costs $\$90$.", 90, r"It costs $\$Y$."),
        (r"It costs \$90 or $x$.", 90, r"It costs <Y> dollars or $x$."),
        (r"It costs $\$$90.", 90, r"It costs <Y> dollars."),
        ("Twenty-five hens lay.", 25, "<Y> hens lay."),
        ("有48名学生", 48, "有<Y>名学生"),
        ("Feed 9 cats. Each of the 9 cats eats.", 9, "Feed <Y> cats. Each of the <Y> cats eats."),
        ("Of 1,203 men, all 1203 left.", 1203, "Of <Y> men, all <Y> left."),
    ],
)
def test_how_a_symbol_is_written(problem, value, expected):
    assert masked(problem, value) == expected


@pytest.mark.parametrize(
    "marked",
    [
        "She has ‹8› cats and $8.00, and buys «23» tins. How many legs?",
        "He has ‹9› pens and sells all nine for $«23». What is each worth?",
        "She packs ‹12› to a box and has «23» dozen. How many boxes?",
        "‹4› friends, Al, Bo, Cy and Di, share «92» nuts. How many each?",
        "The terms are 5, 10, ‹15›, 20. Add «93» to their sum.",
        "Of ‹30› pupils ‹17› are boys and ‹13› are girls. Each boy has «8» pens. How many pens?",
        "If ‹40›% are red and ‹60›% of «250» are blue, how many more are blue?",
        r"Find $n$ with $0 \le n \le 34$ and $n \equiv «817» \pmod{‹35›}$.",
        r"A right triangle has sides ‹5›, ‹12› and ‹13›. What do «47» of them cover?",
        r"Solve $x^‹2› + «15»x = 0$.",
        r"Find the remainder when $7^{«93»}$ is divided by $‹1000›$.",
        "A ‹9›-year-old buys «14» pens at a dollar each. What does she pay?",
        "He buys an ‹18›-inch rod and «14» more like it. How many rods?",
        "How many numbers below «850» use only the digits 2, 4 and ‹7›?",
        "In a class ‹30› of the ‹36› pupils scored «72», and the other six scored «85». Find the mean.",
        r"Find $A$ if $\frac{«17»}{x^2 - ‹8›x + ‹15›} = \frac{A}{x - 3} + \frac{B}{x - 5}$.",
        "He must read at least ‹90› pages. He reads «14» a day. How many in a week?",
        "He eats ‹3›/4 of «28» plums. How many?",
        "He works ‹7› days a week for «28» weeks. How many days?",
        r"Find the sum of the roots of $x^2 - 13x + ‹42›$.",
        r"Find the domain of $\frac{x + ‹6›}{x - «19»}$.",
        r"Which number between ‹50› and ‹100› is a multiple of «47»?",
        r"Multiply $\tan 9^\circ \cdot \tan ‹27›^\circ \cdot \tan 45^\circ \cdot \tan ‹63›^\circ$ by $«58»$.",
        "She sees ‹17› birds on Monday, and after a rest ‹23› birds, and later ‹20› birds. Add «91» to the total.",
        "A jar holds ‹85› beads. Ida takes three, then «14» of the ‹82› that are left. How many remain?",
        "A league has ‹14› teams in two divisions of ‹7›, and a game costs «26». What does a round cost?",
        "盒中有‹85›颗珠子，取出3颗，再从剩下的‹82›颗中取出«14»颗，还剩多少颗？",
        "The quadratic $6x^2+x-‹35›$ can be written as $(Ax-‹7›)(Bx+‹5›)$. Find $A+B$.",
        "One factor of $x^2 + ‹11›x + ‹28›$ is $x + ‹7›$. Find the other.",
        r"Given that $\binom{‹17›}{‹10›}=‹19448›$, find $\binom{«21»}{«13»}$.",
        "What is the largest power of $7$ below $‹6000›$?",
        "小于‹6000›的最大完全平方数是多少？",
        "How many ‹4›-digit strings have a digit sum of «23»?",
        r"Solve $\arctan x + \arctan «17» = \frac{\pi}{‹4›}$.",
        "Let $f(x) + f(2x+y) + ‹7›xy = f(x - y)$ for all $x$ and $y$. Find $f(«19»)$.",
        r"Find the distance between the vertices of $y^2/27 - x^2/‹11› = 1$.",
        r"A square of side ‹14› holds a circle. What is the ratio of their areas?",
    ],
)
def test_a_number_that_can_be_guessed_or_ignored_is_not_strict(marked):
    seed, wanted, refused = read(marked)
    strict = covered(site for site in seed.sites if site.strict)
    assert not strict & set(refused)
    assert strict >= set(wanted)


@pytest.mark.parametrize(
    "problem, answer",
    [
        ("What day is it 34 days after a Monday?", "Sunday"),
        (r"Find $\sin(34\pi)$.", "0"),
        (r"Find $|i^{34}|$.", "1"),
        (r"In a semicircle $\angle PRQ = 34^\circ$. Find $\angle QPR$.", r"90^\circ"),
    ],
)
def test_no_site_is_strict_when_the_final_answer_can_be_guessed(problem, answer):
    assert [(site.value, site.strict) for site in analyse(problem, answer, trusted=True).sites] == [(34, False)]


def test_two_quantities_with_one_value_are_not_joined():
    sites = analyse("He has 6 cats and walks 6 miles. How many paws?", "24").sites
    assert [(len(site.spans), site.strict) for site in sites] == [(1, False), (1, False)]


@pytest.mark.parametrize(
    "problem, answer, reason",
    [
        ("How many edges has a cube?", "12", NoSite.NO_NUMBER),
        ("What is the larger root if both are 1,400?", r"1,\!400\text{ m}", NoSite.EQUALS_ANSWER),
        ("Double 4.35.", "8.7", NoSite.NOT_AN_INTEGER),
        ("Double 12345678901234567890.", "8", NoSite.TOO_LARGE),
        ("Solve $x + 14 = 20 for $x$.", "6", NoSite.UNCLEAR_DELIMITERS),
        (r"Ann has $$43$ dollars and spends $20\%$. What is left?", "34.4", NoSite.UNCLEAR_DELIMITERS),
        (r"Ann has $43 and spends $20\%$ of it. What is left?", "34.4", NoSite.UNCLEAR_DELIMITERS),
        ("Ann has $$43$ and Bo has $$20$. What is the sum?", "63", NoSite.UNCLEAR_DELIMITERS),
        ("Solve $2x = 1$.", "0.5", NoSite.TOO_SMALL),
        ("Add " + "17, " * 300, "5100", NoSite.TOO_MANY_NUMBERS),
        ("Find the 14th prime.", "43", NoSite.ORDINAL),
    ],
)
def test_a_seed_with_no_site_says_why(problem, answer, reason):
    seed = analyse(problem, answer, trusted=True)
    assert (seed.sites, seed.no_site) == ((), reason.value)


def test_candidates_include_what_is_refused_only_for_its_likely_meaning():
    problem = r"In 2017, Room 214 had 9 desks, $x_3$ chairs and 2.5 tons of the 6th kind. How many desks?"
    assert [site.value for site in candidate_sites(problem, "9")] == [2017, 214]
    assert analyse(problem, "9").sites == ()


@pytest.mark.parametrize("answer", ["60", "x = 60", r"60\text{ cents}", "60 cents", r"\$60.00"])
def test_the_answer_is_no_site_whatever_its_unit(answer):
    sites = candidate_sites("A pen costs 60 cents and a pad 85 cents. What does the cheaper one cost?", answer)
    assert [site.value for site in sites] == [85]
