# The words around the problems. docs/chains.md explains each key and its {placeholders}.
instruction: 'Please reason step by step, and put your final answer within \boxed{}.'
instruction_all: 'Please reason step by step.'
opening: 'Solve these {count} problems in order. Each has its own notation, except for {symbols}.'
opening_unlinked: 'Solve these {count} problems in order. Each has its own notation.'
heading: 'Problem {number}. '
variable: 'Let {symbol} be {definition}.'
answer: 'the answer to Problem {number}'
link: 'Here {symbol} is {relation}.'
comma: ', '
last_comma: ' and '

more: '{amount} more than {term}'
less: '{amount} less than {term}'
equal: 'equal to {term}'
multiple: '{by} times {symbols}'
quotient: 'the result of dividing {symbols} by {by}'
remainder: 'the remainder when {symbols} is divided by {by}'
sum: 'the sum of {symbols}'
product: 'the product of {symbols}'

ask_tail: 'The final answer is the answer to Problem {count}.'
ask_bound: 'Final question: what is {sum}?'
ask_all: "Every answer counts. End your response with one line for each problem, in order:\n{lines}"
ask_earlier: "Every answer counts. Just before your final answer, write one line for each earlier problem, in order:\n{lines}"
line: 'Problem {number}: \boxed{...}'
