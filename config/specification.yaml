# An example for `decision-node evaluate`, with every section.
# Write it before looking at any result. Paths are relative to this file.
format: 1
decision: person detector for the aisle robots
owners: [perception, safety]
authored: 2026-12-01
review_by: 2027-06-01                 # the node's diagnostics warn once this has passed

data:
  test: [test.csv]                    # score tables, or recordings and folders of them
  holdout: [holdout.csv]              # --confirm opens it once, for the winner alone
  sampling: whole shifts drawn at random, with extra ones at the south site
  labelling: every frame from the camera images; a tenth of them by two people
  # min_kappa: 0.8                    # every two labellers must agree at least this well
  hardware: the robots' own computer  # what the recorded latencies were measured on
  production_mix:                     # the shares of frames that `weighted: true` restores
    site: {north: 0.8, south: 0.2}
    # label: {hazard: 0.01, clear: 0.99}
  # tags: {site: {north: ["n_*"], south: ["s_*"]}}    # by the recordings' names
  # Also labels and holdout_labels (label files), and these options of `calibrate`: policy,
  # label_topic, label_column, group_column, time_column and msg_path.

# Each value of each tag is one stratum. Tags belong to whole recordings, and are not crossed.
strata:
  by: [site]                          # a rollout's tags, a table's columns, or data.tags
  min_events: 30                      # a stratum with fewer is refused, not guessed at

# A candidate may have its own `test` and `holdout`, such as a table from `score -o`, with the same
# frames as the others'. Give a `policy` beside a score_column, or the confirmed policy reads a
# Float32 on /COLUMN.
candidates:
  camera:
    score_column: camera              # or `source: NAME`, or `policy: FILE` for all its sources
    cost: 1                           # in any one unit
    latency_column: camera_ms         # measured; `model: FILE` times an ONNX model instead
    facts: {licence: Apache-2.0}
  lidar:
    score_column: lidar
    cost: 8
    p95_latency_ms: 60                # only declared, and marked so in the report
    rate_hz: 10
    facts: {licence: MIT}
  cascade:                            # the camera, with the lidar for its doubtful frames
    score_column: camera
    verifier_column: lidar
    max_escalation: 0.3
    cost: 3.4
    p95_latency_ms: 85
    rate_hz: 10
    facts: {licence: MIT}
  borrowed:
    score_column: borrowed
    cost: 1
    facts: {licence: AGPL-3.0}

disqualifiers:                        # checked first; such a candidate's scores are never read
  - {fact: licence, one_of: [AGPL-3.0, GPL-3.0], because: the product is closed source}
  # `none_of` is the reverse. Every candidate must declare the fact.

tuning:                               # the options of `calibrate`, the same for every candidate
  min_recall: 0.9
  confidence_level: 0.95
  # growing: true                     # if this is to be run again as test data comes in
  hold_s: 0.5

# A plain number is an inclusive limit. `over` is overall (the default), macro (the mean of the
# strata) or worst. `weighted` restores the production mix of frames; events are never weighted.
# certified_event_recall credits no more catches than its bar needs, so write that bar with >=.
# A bar on false stops implies one on needless_s_per_hour. No bar sees time lost to slowing.
# Where nothing meets the tuning floors in a fold, that fold is scored under the nearest floors
# that can be met, so that all candidates are compared on the same frames.
bars:                                 # each is judged by itself, on held-out figures
  recall:
    - ">= 0.90"
    - {limit: ">= 0.85", over: worst, weighted: false}
  certified_event_recall: ">= 0.90"
  precision: {limit: ">= 0.60", over: overall, weighted: true}
  f_beta: {limit: ">= 0.80", over: macro, weighted: false}
  false_stops_per_hour: {limit: "<= 20", weighted: true}
  brier: "<= 0.05"
  # valid_share: ">= 0.999"           # of messages, so for recordings only

# Latency and rate come from the first that a candidate has: its `model`, timed here; its
# latency_column; the recordings; or what it declares. A cascade is charged its verifier's time
# (verifier_latency_column) on every frame.
budget:
  p95_latency_ms: "<= 100"
  rate_hz: ">= 10"
  cost: "<= 10"

rule:
  rank_by: f_beta                     # any bar's figure but certified_event_recall
  # weighted: true                    # rank on the production mix
  tie_margin: 0.02                    # survivors this near the best one tie with it
  tie_winner: cheaper                 # or faster, or first_listed
  max_candidates: 5                   # a certificate's risk is divided by this, whoever is listed
  splits: 5                           # how often the folds are dealt, for the spread
