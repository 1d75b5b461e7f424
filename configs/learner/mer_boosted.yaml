name: mer_boosted
implementation: mer_boosted
