name: er_plus
implementation: er_plus
