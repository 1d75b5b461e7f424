name: hardest
implementation: hardest.HardestER
