"""Every tuned number of the curriculum. `benchmarks/curricula.py --set` measures the effect of a change."""

GROUP = 8  # The usual number of rollouts for a prompt, assumed until the real number is known.
PLAIN_CREDIT = 2  # How many plain prompts beyond `plain_share` count towards later draws.
COLLAPSE = 0.02  # A stage has collapsed if its pass rate falls by more than this,
COLLAPSE_NOISES = 2.5  # and by more than this many standard errors.

# Joining seeds into a chain
STRICT_TRIES, LENIENT_TRIES = 40, 8  # Tries for one tail that refuse a chain with a shortcut, and then accept one.
TOO_LONG_PER_TAIL, TOO_LONG_PER_PLAN = 4, 2  # A tail, or one depth of its plan, is given up after so many long prompts.
MAX_TAILS_PER_DRAW = 2000  # A uniform draw fails after trying this many tails.
EXTRA_TAIL_TRIES = 200  # In a small bank it fails after two laps and this many further tries.
MAX_PLANS_PER_DRAW = 64  # An adaptive draw becomes a uniform one after this many plans have failed.
SUBSTITUTES = 48  # How many random seeds are considered to replace one that does not fit its chain.
ENOUGH_GOOD_HEADS = 0.25  # Heads that are easy to guess are left out, unless the others are fewer than this share.

# Suspect labels. benchmarks/suspects.py measures the effect of a change.
FADE = 0.9  # A seed's counts of rollouts are multiplied by this for each new group of the usual size.
WRONG_ANSWERS_KEPT = 4  # How many of a seed's commonest wrong answers are remembered.
AGREEING_GROUPS, AGREEING_ROLLOUTS = 3, 7.0  # A seed is suspect once so many groups and rollouts give one wrong answer,
AGREEING_SHARE = 0.2  # and those rollouts are at least this share of all that tried it. A hard source needs more:
HARD_SOURCE = (0.1, 0.16)  # as the share of a source's seeds that are mostly answered wrongly rises through this range,
BELOW_USUAL = 0.14  # the share needed rises to this much below the source's mean agreement on any one answer.
AGREEING_PER_RIGHT = 40.0  # Each rollout that gave the label raises the rollouts needed by this much, times that share.
LEEWAY = 1.5  # A suspect is cleared when its agreeing rollouts fall this many times below the threshold,
CLEARING_ROLLOUTS = 3  # or when the label wins a group without a link, with at least this many rollouts.
RETRY_LAPS = (1, 2, 4)  # A suspect is served alone after these waits, in laps of the bank. The last wait repeats.
DOUBTING_ROLLOUTS = 2.0  # A seed is in doubt once this many rollouts agree on a wrong answer.
FEW_ROLLOUTS = 20  # With fewer rollouts than this, their share may fall short by the factor LEEWAY.
DRAWS_PER_CHECK = 25  # The adaptive policy gives one draw in this many to a seed in doubt.
STOCK_WINDOW = 256  # A wrong answer is ignored as a stock answer if, among this many recent seeds,
STOCK_SHARE, STOCK_SEEDS = 0.15, 4  # it is the commonest answer to at least this share and this number of them.

# Priors. Stored states have one entry for each level and move, so a change to those needs a new format version.
FIRST_MAX_DEPTH = 12  # A state has entries for at least this many depths, so that lowering `max_depth` loses nothing.
LOGIT_GRID = (-5.6, 9.6, 20)  # The levels of pass rate: the lowest logit, the highest, and the number of levels.
SEED_PRIOR = (2.5, 2.5, 0.5, 0.5)  # A seed's logit: a normal's mean, deviation and weight, and a flat part's weight.
LINK_PRIOR = (3, 1.3, 0.9, 0.1)  # The same for the chance of getting through a link.
PROBE_ROUNDS = 20  # Rounds of fitting a distribution to the pass rates that are stored in the bank.
PROBE_PRIOR_SEEDS = 20  # In that fit, the prior counts as this many seeds.
PROBE_MIX = (0.8, 0.2)  # The weights of that fit and of the prior, for a seed that has no stored pass rate.
LOGIT_PENALTY, MAX_LOGIT_PENALTY = 0.5, 4.0  # The logits that a seed loses when the depth doubles: at first, at most.
MOVES = (-2, -1, 0, 1, 2, 4, 8)  # The numbers of levels by which a seed may move between two of its groups.
MOVE_PRIOR = (0.01, 0.04, 0.75, 0.11, 0.04, 0.02, 0.01, 0.02)  # The chance of each move, and last of a fresh start.
PROBED_MOVE_PRIOR = (0.015, 0.05, 0.63, 0.15, 0.07, 0.04, 0.015, 0.03)  # The same, since the bank's stored pass rate.

# Updating the posterior
MIN_BATCH, MAX_BATCH = 8, 128  # How many groups are planned or learnt at once, which numpy makes cheap.
MAX_QUEUED_TAILS = 256  # Beyond this many queued tails, a source that is seldom drawn from adds only one at a time.
MIN_LIKELIHOOD = 1e-6  # Added to every likelihood, so that no outcome is impossible.
JUMP = 6.0  # All seeds move by one level if that raises a batch's log likelihood by this much.
LENGTH_RATE = 0.5  # The learning rate of a seed's response length.
LINK_EVIDENCE = 30  # A link position has its own estimate after this many groups.
PENALTY_RATE, MAX_PENALTY_STEP = 0.01, 0.3  # The learning rate and the largest step of the logit penalty.
EM_GAIN, EM_OFFSET = 3.0, 30.0  # A mixture's learning rate is gain / (offset + groups seen),
MIN_EM_RATE = 0.012  # but at least this, so that it keeps following the model.
MAX_EM_STEP, MIN_EM_FACTOR = 1.5, 0.25  # The largest step for one batch, and the most that it may shrink a weight.
PULL_TO_PRIOR = 0.003  # Keeps every weight above 0, so that it can come back when the model changes.

# Searching for a tail's best chain
CENTRING = 0.15  # The worth that a mixed group loses if nearly all its rollouts agree, compared with an even split.
CANDIDATES, OPTIONS = 24, 6  # How many earlier problems are offered to a tail, and how many chains are kept for it.
DEEP_CANDIDATES = 3  # If `max_depth` exceeds FIRST_MAX_DEPTH, this many are offered for each problem instead.
MAX_FIRST_ONLY = 0.5  # The largest share of the candidates that may lack a site.
RUNNERS_UP = 2  # How many choices besides the best are kept at each position.
MIN_PRICE = 0.03  # The lowest `length_price` in effect, so that the shorter of two equally good chains wins.
EXPLORATION = 0.02  # The share of tails that try one link more than seems best.
SCORE_TOLERANCE = 0.05  # A chain may score this share below the best, and as much again for each failed plan.
PATIENCE = 3  # After this many failed plans, a tail takes any chain.

# Variety
BURST = 3  # How many uses as an earlier problem a seed may be ahead of what `max_exposure` allows.
OVER_THE_CAP = 1e-3  # Beyond that, the score of a chain that holds the seed is multiplied by this.
BAR_GRID = (0.001, 0.95, 10)  # The bars that are tried. A tail whose relative score reaches the bar skips no lap.
RAMP = 0.5  # A tail that scores this share below the bar skips as many laps as `revisit_laps` allows.
VARIETY = (0, 0.76, 0.85), (0, 0.5, 0.78)  # Maps the best effective share of tails that any bar gives to the target.
TAIL_WINDOW = 1000  # The number of tails over which that share is averaged.
MIN_BEST_RATE = 0.25  # The lowest rate at which the running best score follows each batch's best.

# The depth cap and its warning. A window is that of a moving average, in groups.
DEPTH_WINDOW, ENOUGH_TO_CAP = 50, 8  # The window for each depth's cut-offs and long prompts, and the least to act on.
CLEAN_PROBES = 6  # This many good probes in a row lift the cap.
MAX_TOO_LONG = 0.8  # A depth is barred if a larger share of its prompts is too long.
WARNING_WINDOW, ENOUGH_TO_WARN = 400, 64  # The window for the share of all-right groups, and the least to warn on.
TOO_EASY, EASY_NO_MORE = 0.25, 0.15  # The shares of all-right groups that set `needs_more_depth`, and that clear it.

# Long seeds, which get the chains that hold them cut off
LONG_PRIOR, LONG_CHANCES = 0.15, (0.02, 0.995)  # The chance that a seed is long: at first, and its least and greatest.
LONG_CUT_OFF, MIN_USUAL_CUT_OFF = 0.8, 0.05  # The share of rollouts cut off with a long seed, and the least without.
LONG_ROLLOUTS, MAX_LONG_RATIO = 3, 30  # A group counts as so many independent rollouts, up to this likelihood ratio.
LONG_FADE = 0.9  # A seed that is served alone and not cut off keeps this share of its chance.
LONG_ARE_COMMON = 0.08  # If long seeds cut off this share of rollouts, earlier problems are chosen among short ones:
SHORT_KEPT, SHORT_OFFERED = 256, 0.5  # the latest so many that were found, which make up this share of the candidates.

# The measure of progress
UNIFORM_STEPS = 20  # `uniform_pass_rate` is estimated from the uniform draws of this many steps,
UNIFORM_COVERAGE = 0.9  # if the sources that have any hold this share of the seeds of all sources that were drawn.
