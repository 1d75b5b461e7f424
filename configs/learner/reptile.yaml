name: reptile
implementation: reptile
