name: er_ace
implementation: er_ace
