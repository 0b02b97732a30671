# Write this before looking at any result, then lock it: decision-node evaluate FILE --freeze
# Paths are relative to this file. decision_node's config/specification.yaml explains every key.
format: 1
decision: person detector for the aisle robots
# owners: [perception, safety]
authored: $authored
review_by: $review_by                 # the node warns once this has passed

data:
  test: [scores.csv]                  # score tables, or recordings
  # holdout: [holdout.csv]            # --confirm opens it once, for the winner
  # sampling: whole shifts, drawn at random
  # labelling: every frame, from the camera images

candidates:                           # each has a score_column, a source or a policy
  camera: {score_column: camera, cost: 1, facts: {licence: Apache-2.0}}
  lidar: {score_column: lidar, cost: 8, facts: {licence: MIT}}

# disqualifiers:
#   - {fact: licence, one_of: [AGPL-3.0], because: we ship a closed product}

tuning: {min_recall: 0.9, confidence_level: 0.95}     # the options of calibrate

bars:                                 # each is judged by itself, on held-out figures
  recall: ">= 0.90"
  certified_event_recall: ">= 0.90"
  precision: ">= 0.60"

# budget: {p95_latency_ms: "<= 100", rate_hz: ">= 10", cost: "<= 10"}

rule: {rank_by: f_beta, tie_margin: 0.02, tie_winner: cheaper}
