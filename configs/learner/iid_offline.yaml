name: iid_offline
implementation: iid_offline
