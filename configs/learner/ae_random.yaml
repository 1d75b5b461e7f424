name: ae_random
implementation: ae_random
