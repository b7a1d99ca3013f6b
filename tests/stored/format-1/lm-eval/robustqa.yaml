group: robustqa
task:
  - robustqa_sample_clean
  - robustqa_sample_srl
  - robustqa_sample_srl_control
