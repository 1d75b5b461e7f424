name: iid_online
implementation: iid_online
