include: _task_yaml
task: few
dataset_kwargs: {data_files: {test: few.jsonl}}
