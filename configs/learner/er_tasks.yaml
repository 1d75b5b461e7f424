name: er_tasks
implementation: er_tasks
