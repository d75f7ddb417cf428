description: doubling
prompts: ["Double {{x}}."]
providers:
  - {id: "file://model.js", config: {temperature: 0}}
  - {id: "file://model.js", config: {temperature: 1}}
defaultTest:
  assert:
    - {type: contains, value: "{{2 * x}}", metric: facts}
    - {type: starts-with, value: It, metric: facts}
derivedMetrics:
  - {name: twice, value: facts * 2}
tests:
  - vars: {x: 1}
  - vars: {x: 2}
    assert:
      - type: assert-set
        metric: style
        assert: [{type: contains, value: is, metric: facts}, {type: contains, value: please, metric: facts}]
  - vars: {x: 3}
    assert: [{type: contains, value: thanks, metric: style, weight: 3}]
  - vars: {x: 6}
  - vars: {x: 7}
