format: 1
decision: person detector for the aisle robots
authored: 2026-12-01
review_by: 2027-06-01
data: {test: [scores.csv], holdout: [holdout.csv]}
candidates:
  camera: {score_column: camera, cost: 1}
  lidar: {score_column: lidar, cost: 8}
tuning: {min_recall: 0.8, confidence_level: none, hold_s: 0}
bars: {recall: ">= 0.80", precision: ">= 0.75"}
rule: {rank_by: f_beta, tie_margin: 0.02, tie_winner: cheaper}
