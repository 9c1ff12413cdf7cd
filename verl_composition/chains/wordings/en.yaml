# The words around the problems. A wording of your own gives only the phrases that it changes, and takes the others from
# its `base`, which is en or zh. Each phrase must keep its {placeholders}, once each. Write it in single quotes, in which
# a backslash stands for itself. zh.yaml explains two further keys, `definitions` and `units`.

# The end of the prompt. These two replace only the default instruction, so a row's own instruction stays as it is.
instruction: 'Please reason step by step, and put your final answer within \boxed{}.'
# The same under answer=all, where it should ask for no final box. If you give only `instruction`, it serves for both.
instruction_all: 'Please reason step by step.'

# The first sentence. {count} is the number of problems, and {symbols} lists the letters that they share.
opening: 'Solve these {count} problems in order. Each has its own notation, except for {symbols}.'
# The same, if the problems share no letter.
opening_unlinked: 'Solve these {count} problems in order. Each has its own notation.'
# What stands before each problem. {number} counts from 1.
heading: 'Problem {number}. '
# The sentence after a problem that names the number it passes on. {definition} says how that follows from the answer.
variable: 'Let {symbol} be {definition}.'
# How that definition refers to the problem's answer.
answer: 'the answer to Problem {number}'
# The sentence before a problem that defines a hidden number. {relation} is the phrase `more`, `less` or `equal`.
link: 'Here {symbol} is {relation}.'
# What separates the symbols of a list, as in "X, Y and Z".
comma: ', '
last_comma: ' and '

# {amount} is a constant. {term} is an earlier symbol, or one of the five phrases that follow these three.
more: '{amount} more than {term}'
less: '{amount} less than {term}'
equal: 'equal to {term}'
# {symbols} is the earlier symbol, or a list of them for a sum or a product. {by} is the factor or the divisor.
# The phrases of your own kinds of relation go under the key `relations`, and take the same placeholders.
multiple: '{by} times {symbols}'
quotient: 'the result of dividing {symbols} by {by}'
remainder: 'the remainder when {symbols} is divided by {by}'
sum: 'the sum of {symbols}'
product: 'the product of {symbols}'

# The final question under answer=tail. Under answer=all it is added if the instruction still asks for a final answer.
ask_tail: 'The final answer is the answer to Problem {count}.'
# The final question under answer=bound. {sum} is a sum of symbols, such as "X + Z".
ask_bound: 'Final question: what is {sum}?'
# The request under answer=all. {lines} has a `line` for each problem. The double quotes make \n a line break.
ask_all: "Every answer counts. End your response with one line for each problem, in order:\n{lines}"
# The same, if the row's instruction asks for no box. {lines} then leaves out the last problem.
ask_earlier: "Every answer counts. Just before your final answer, write one line for each earlier problem, in order:\n{lines}"
# One line of that list. It must show a box, because the reward reads boxes.
line: 'Problem {number}: \boxed{...}'
