task: robustqa_sample_srl_control
custom_dataset: !function robustqa_rows.load
dataset_kwargs:
  robustqa_rows: robustqa_sample_srl_control.jsonl
test_split: test
output_type: multiple_choice
doc_to_text: prompt
doc_to_choice: choices
doc_to_target: gold
target_delimiter: " "
metadata:
  version: 1
  robustqa_export: "fac7e5140efb"
metric_list:
  - {metric: acc, aggregation: mean, higher_is_better: true}
  - {metric: acc_norm, aggregation: mean, higher_is_better: true}
  - {metric: acc_mutual_info, aggregation: mean, higher_is_better: true}
