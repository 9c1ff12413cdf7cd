"""Every tuned number of the curriculum. `benchmarks/curricula.py --set` measures the effect of a change."""

PLAIN_CREDIT = 2  # how many prompts the plain ones may be ahead of `plain_share`, and count against it later
COLLAPSE, COLLAPSE_NOISES = 0.02, 2.5  # a fall in a stage's pass rate beyond this, and so many standard errors

# Joining
STRICT_TRIES, LENIENT_TRIES = 40, 8  # line-ups for one tail; the lenient ones may invite a shortcut
TOO_LONG_PER_TAIL, TOO_LONG_PER_PLAN = 4, 2  # long prompts after which a tail, or a depth of its plan, is given up
MAX_TAILS_PER_DRAW, MAX_PLANS_PER_DRAW = 2000, 64  # then a uniform draw fails, and an adaptive one turns uniform
SPARES = 48  # Seeds weighed at once, to stand in for a planned one that does not fit
ENOUGH_GOOD_HEADS = 0.25  # below this share of hard-to-guess Heads, leaving out the others would wear the few out

# Suspect labels. benchmarks/suspects.py measures the effect of a change.
FADE, RIVALS, MAX_ANSWER_CHARS = 0.9, 4, 200  # what a full group leaves of a Seed's sums; wrong answers kept for it
AGREEING_GROUPS, AGREEING_ROLLOUTS, AGREEING_SHARE = 3, 7.0, 0.2  # the least that must give one wrong answer
AGREEING_PER_RIGHT = 8.0  # and this many more for each rollout that gave the label
LEEWAY, CLEARING_ROLLOUTS = 1.5, 3  # a suspect is cleared this far beyond a bound, or by so many right that win a group
RETRY_LAPS = (1, 2, 4)  # a suspect is served alone after these waits, and then the last again; a lap is a draw a Seed
DOUBTING_ROLLOUTS, DRAWS_PER_DOUBT = 2.0, 25  # adaptive: so many agreeing earn a Seed one draw in these
HABIT_WINDOW, HABIT_SHARE, HABIT_SEEDS = 256, 0.15, 4  # recent Seeds; the share and number that make an answer a habit

# Priors. Stored states have one entry for each level and move, so a change to those needs a new format.
FIRST_MAX_DEPTH = 12  # a state has entries for at least this many depths, so that lowering `max_depth` loses nothing
LOGIT_GRID = (-5.6, 9.6, 20)  # the levels of pass rate: lowest logit, highest, and how many
GROUP = 8  # Chains are chosen for groups of this size; a pass rate well away from 0 and 1 suits any other too
SEED_PRIOR, LINK_PRIOR = (2.5, 2.5, 0.5, 0.5), (3, 1.3, 0.9, 0.1)  # mean logit, spread, their weight, a flat part's
PROBE_ROUNDS, PROBE_PRIOR_SEEDS = 20, 20  # fitting the bank's pass rates: rounds, and how many Seeds the prior weighs
PROBE_MIX = (0.8, 0.2)  # the weights of that fit and of the prior
LOGIT_PENALTY, MAX_LOGIT_PENALTY = 0.5, 4.0  # what a Seed loses by being in a Chain: at first, and at most
# Between two sightings a Seed moves by one of these numbers of levels, or becomes like any Seed of the bank.
MOVES = (-2, -1, 0, 1, 2, 4, 8)
MOVE_PRIOR = (0.01, 0.04, 0.75, 0.11, 0.04, 0.02, 0.01, 0.02)
PROBED_MOVE_PRIOR = (0.015, 0.05, 0.63, 0.15, 0.07, 0.04, 0.015, 0.03)  # since the bank's own pass rate

# Updating the posterior
MIN_BATCH, MAX_BATCH = 8, 128  # groups planned or learnt at once, which numpy makes cheap; no batch outlasts a step
MAX_WAITING = 256  # tails; a source that is seldom drawn from must not pile up more and more
MIN_LIKELIHOOD = 1e-6  # no outcome is taken to be impossible
JUMP = 6.0  # the gain in a batch's log likelihood for which every Seed is moved by a level
LENGTH_RATE = 0.5  # the share of its part in an error by which a Seed's length is corrected
LINK_EVIDENCE = 30  # groups after which a link position counts as tried
PENALTY_RATE, MAX_PENALTY_STEP = 0.01, 0.3  # gradient ascent on the logit penalty
EM_GAIN, EM_OFFSET, MIN_EM_RATE = 3.0, 30.0, 0.012  # a mixture's learning rate is gain / (offset + groups seen)
MAX_EM_STEP, MIN_EM_FACTOR = 1.5, 0.25  # limits on one batch's step, and on how far it shrinks a weight
PULL_TO_PRIOR = 0.003  # no weight may die out: it could never come back when the policy changes

# Search
CENTRING = 0.15  # the worth that a mixed group loses at the ends, against a pass rate of one half
CANDIDATES, OPTIONS = 24, 6  # earlier Seeds offered to a tail, and Chains kept for it
DEEP_CANDIDATES = 3  # for each problem, where Chains may be deeper than FIRST_MAX_DEPTH
MAX_FIRST_ONLY = 0.5  # the share of the candidates that may lack a Site
RUNNERS_UP = 2  # further choices kept at each position
MIN_PRICE = 0.03  # even at `length_price=0`, the shorter of two Chains that are as good wins
EXPLORATION = 0.02  # the share of tails that try one link more than seems best
SCORE_TOLERANCE = 0.05  # an option may score this much below the best, and as much again after each failed plan
PATIENCE = 3  # failed plans after which a tail takes any Chain

# Variety
BURST, OVER_THE_CAP = 3, 1e-3  # uses that a Seed may be ahead of its allowance, and its score's factor beyond
# A tail is served in every lap if its best Chain scores a bar's share of the best tails'; over a ramp below, less.
BAR_GRID, RAMP = (0.001, 0.95, 10), 0.5
# The effective share of tails among kept groups: the most that any bar gives, and the least that is then accepted.
VARIETY = (0, 0.76, 0.85), (0, 0.5, 0.78)
TAIL_WINDOW, MIN_BEST_RATE = 1000, 0.25  # of the moving averages of what is kept, and of the best score

# The depth cap. Windows are those of moving averages, in groups.
DEPTH_WINDOW, ENOUGH_TO_CAP = 50, 8  # for each depth's cut-offs and long prompts, and the least to act on
CLEAN_PROBES = 6  # so many in a row lift the cap
MAX_TOO_LONG = 0.8  # a depth with a larger share of long prompts is barred
WARNING_WINDOW, ENOUGH_TO_WARN = 400, 64
TOO_EASY, EASY_NO_MORE = 0.25, 0.15  # the shares of all-right groups that raise `needs_more_depth`, and clear it
UNIFORM_DECAY = 0.95  # each step, of the groups behind `uniform_pass_rate`
