"""The tuned numbers of training. docs/model.md has the formulas that they stand in."""

# ---- Both objectives
SPARE_RATINGS = 10  # added to a row's count where `regParam` is given, or rare rows would overfit
LEAST_PENALTY = 1e-6  # stands in for a `regParam` of zero, which would leave solves undefined
W_PENALTY = 5.0  # on w, as a multiple of that on p: trust hurts unless w is held tightly

# ---- The user solver
MOST_SOLVER_ITERATIONS = 60
TRAINING_TOLERANCE = 1e-3  # the fall of the squared residual that ends a user's solve
SERVING_TOLERANCE = 1e-7

# ---- Steps and stopping
SAFE_STEP = 0.8  # relative to a Newton step; a larger one is kept only once it has lowered the loss
MOMENTUM = 0.5  # no gain on small data; on ten million ratings, RMSE 0.710 in place of 0.719
ROUNDS_WITHOUT_MOMENTUM = 2  # the first steps from a random start point nowhere in particular
BACK_OFF = 0.6  # multiplies the step size when a step is taken back
TOLERATED_RISE = 0.002  # of the loss per rating, before a step is taken back
TOLERATED_RISE_ON_OTHER_ROWS = 0.5  # losses on different mini-batches differ anyway
SMALL_DATA, LARGE_DATA = 1_000_000, 5_000_000  # ratings; the defaults change between these
FEWEST_ROUNDS = 6  # from a random start, the loss may pause before the factors emerge
ROUNDS_AFTER_VALIDATION = 3  # to learn from the rows that were hidden
SMALL_VALIDATION = 0.03  # where a smaller share of the rows was hidden, one such round is enough

# ---- Mini-batches
FIRST_BATCH = 2_000_000  # ratings
FIRST_BATCH_PER_ITEM = 30  # or this many for each item, if that is more
BATCH_GROWTH = 1.4  # per round, at least
MOST_BATCHES = 5  # rounds before all rows are used
LARGEST_BATCH = 0.7  # share of the rows; a larger batch would save too little

# ---- The rating objective
RATING_RANKS = 14, 30  # below and from SMALL_DATA; with the two biases they fill whole SIMD lanes
RATING_TOLERANCES = 6e-4, 9e-3  # the default `tol` on small and on large data
FACTOR_VARIANCE = 0.12  # first guess at the share of the variance that the factors explain

# ---- The rating objective without `regParam`: variational Bayes
FIRST_NOISE_PRECISION = 1.5  # of standardised ratings
FIRST_USER_BIAS_PRECISION = 5.0
USUAL_BIAS_VARIANCE = 0.2  # of b_u and b_i; their estimates are pulled towards it
USUAL_BIAS_ITEMS = 10  # for b_i, the usual variance counts as much as this many items
LEAST_BIAS_VARIANCE = 0.02
SENSITIVITY_PRECISION = 25.0  # users weigh b_i more or less, by about ±20%
TREND_PRECISION = 5.0  # on the line that gives an item's prior mean from its number of ratings
Y_PENALTY = 5.0  # y is a point estimate, so it is held tighter than p, whose penalty is 1
Y_DAMPING, LEAST_Y_CURVATURE = 2.0, 0.05  # all of a user's y move at once, so steps are damped
# A second start that expects a few strong factors. It changes nothing on the public data, but on
# 500 ratings with a clear pattern it lowers RMSE from 1.06 to 0.34.
STRONG_START_RATINGS = 200_000  # up to here it costs little
STRONG_FACTORS = 3
CLEARLY_LOWER = 0.1  # by how much its loss per rating must win

# ---- The ranking objective
RANKING_RANKS = 32, 512  # the least and the most; see `rank_for`
USUAL_RANK = 64
FACTORS_PER_GROUP = 2.5
PATHS_PER_FACTOR = 10
RANK_TIMES_RATINGS = 400_000_000
RANK_TIMES_ITEMS = 20_000_000
FEWEST_VOTES = 3  # for an item to get factors, unless it is among the most rated:
FEWEST_FITTED_ITEMS, MOST_FITTED_ITEMS = 1000, 1_000_000
RANKING_TOLERANCES = 1e-3, 4e-3
CONFIDENCE = 3.0  # α on a dense matrix
LOWEST_RATING_STRENGTH = 0.3  # as a share of the scale's span, so that it is above zero
RANKING_DAMPING = 2.0  # inflates the curvature, for the correlation that its diagonal leaves out

# ---- The ranking objective without `regParam`
NOISE_MARGIN = 0.5  # the penalty on p, relative to the singular values of sampling noise
NOISE_POWER = 0.75  # that noise grows with this power of the confidence
POPULARITY_POWER = 0.6  # an item's penalty grows with this power of its ratings
BALANCING_RATE = 0.3  # how far a round moves towards equal penalties on q and z

# ---- Warm starts
WARM_START_COVERAGE = 0.5  # share of the ratings whose items an earlier model must know
