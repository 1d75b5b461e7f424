name: gem
implementation: gem
