# The Chinese wording. en.yaml explains each phrase.
instruction: '请逐步推理，并把最终答案写在 \boxed{} 中。'
instruction_all: '请逐步推理。'
opening: '请依次解答下面 {count} 道题。除 {symbols} 外，各题的记号互不相关。'
opening_unlinked: '请依次解答下面 {count} 道题。各题的记号互不相关。'
heading: '第 {number} 题：'
variable: '记 {symbol} 为{definition}。'
answer: '第 {number} 题的答案'
link: '本题中，{symbol} {relation}。'
comma: '、'
last_comma: ' 和 '

more: '比 {term} 大 {amount}'
less: '比 {term} 小 {amount}'
equal: '等于 {term}'
multiple: '{symbols} 的 {by} 倍'
quotient: '{symbols} 除以 {by} 的结果'
remainder: '{symbols} 除以 {by} 的余数'
sum: '{symbols} 之和'
product: '{symbols} 之积'

ask_tail: '最终答案是第 {count} 题的答案。'
ask_bound: '最后的问题：{sum} 等于多少？'
ask_all: "每道题的答案都计分。请在回答的末尾按顺序给出各题的答案，每题一行：\n{lines}"
ask_earlier: "每道题的答案都计分。请在最终答案之前按顺序给出前面各题的答案，每题一行：\n{lines}"
line: '第 {number} 题：\boxed{...}'

# Each key is an English phrase with which the rules define a head, and the first key that matches is used.
# {answer} is the problem's answer, {x} is that or another of these phrases, {n} is a number and {unit} is a unit.
# A wording with no definitions leaves heads in English. In one that has some, a head that they do not cover is not used.
definitions:
  'the remainder when {x} is divided by {n}': '{x}除以 {n} 的余数'
  'the sum of the numerator and the denominator when {x} is written as a fraction in lowest terms with a positive denominator': '把{x}写成分母为正的最简分数后，分子与分母之和'
  'the numerator plus twice the denominator when {x} is written as a fraction in lowest terms with a positive denominator': '把{x}写成分母为正的最简分数后，分子加上分母的两倍所得的数'
  'the sum of the two terms when {x} is written as a ratio of whole numbers in lowest terms': '把{x}写成最简整数比后，前项与后项之和'
  'the integer nearest to {x}': '与{x}最接近的整数'
  '{n} times {x}': '{x}的 {n} 倍'
  'the result of dividing {x} by pi': '{x}除以圆周率的结果'
  'the result of dividing {x} by {n}': '{x}除以 {n} 的结果'
  'the square of {x}': '{x}的平方'
  'the absolute value of {x}': '{x}的绝对值'
  'the squared absolute value of {x}': '{x}的模的平方'
  'the sum of the real part and twice the imaginary part of {x}': '{x}的实部加上虚部的两倍所得的数'
  'the sum of the absolute values of all coefficients of {x} (expanded, with its constant term)': '{x}展开后所有系数（含常数项）的绝对值之和'
  'the sum of the squared absolute values of {x}': '{x}的模的平方和'
  'the sum of the squares of {x}': '{x}的平方和'
  'the sum of {x}': '{x}之和'
  'the largest of {x}': '{x}的最大者'
  'the first coordinate of {x}': '{x}的第一个坐标'
  'the coordinates of {x}': '{x}的各坐标'
  'the entries of {x}': '{x}的各元素'
  'the distinct values in {x}': '{x}中各个不同的值'
  'the distinct finite endpoints of {x} (in simplest interval notation)': '{x}写成最简区间形式后各个不同的有限端点'
  'the number of minutes from midnight until {x}': '从零点到{x}所经过的分钟数'
  'the base-ten number that has the same digits as {x} has in base {n}': '把{x}在 {n} 进制下的各位数字当作十进制数读出所得的数'
  '{x}, converted to base ten': '{x}化为十进制后的值'
  '{answer} (in percent)': '{answer}（按百分数计，不带百分号）'
  '{answer} (in {unit})': '{answer}（单位：{unit}）'
# The words for {unit}. A unit that is not listed stays in English.
units: {
  degrees: 度, radians: 弧度, dollars: 美元, cents: 美分, seconds: 秒, minutes: 分钟, hours: 小时, days: 天, weeks: 周, months: 月,
  years: 年, millimeters: 毫米, centimeters: 厘米, meters: 米, kilometers: 千米, inches: 英寸, feet: 英尺, yards: 码, miles: 英里,
  grams: 克, kilograms: 千克, pounds: 磅, ounces: 盎司, liters: 升, milliliters: 毫升, gallons: 加仑,
  square centimeters: 平方厘米, square meters: 平方米, square inches: 平方英寸, square feet: 平方英尺,
  cubic centimeters: 立方厘米, cubic meters: 立方米, cubic inches: 立方英寸, cubic feet: 立方英尺,
  miles per hour: 英里每小时, kilometers per hour: 千米每小时, meters per second: 米每秒
}
