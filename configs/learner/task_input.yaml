name: task_input
implementation: task_input
