cases:
  - name: the sample file gives the expected records
    expect: expected/customers.jsonl
  - name: a customer with no location and no other device is kept
    given:
      - id: 1
        location: [{country: Peru}]
        devices: [{name: Other, ip: 192.0.2.1}]
      - id: 2
        location: []
        devices: []
    step: restructure fields
    expect:
      - identifier: 1
        country: Peru
        devices_used: [{name: Other, ip: 192.0.2.1}]
        other_devices: [192.0.2.1]
      - {identifier: 2, country: null, devices_used: [], other_devices: []}
