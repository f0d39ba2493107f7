# Find the lowest conductivity among 66 compositions of (Ti,Zr,Hf)NiSn while computing 16 of them.

materials: ["half-heusler:(Ti,Zr,Hf)NiSn"]

properties: [conductivity]

settings:
  conductivity:
    grain_sizes: [0.1, 1, 10]  # µm

learning:
  - {method: kriging, target: kappa_300K, goal: min, log: true, predictors: fractions,
     start: 6, batch: 2, budget: 16}
