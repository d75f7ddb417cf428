group: parity
task: [many, few]
aggregate_metric_list:
  - {metric: acc, weight_by_size: false}
