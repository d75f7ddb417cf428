include: _task_yaml
task: many
dataset_kwargs: {data_files: {test: many.jsonl}}
