name: der_pp
implementation: der_pp
