# Find half-Heuslers that conduct heat poorly, among those that Tranås et al. did not compute.
# Every candidate gets its 4c site and its elastic features; 30 get a TDEP conductivity.

half_heuslers:
  - elements:
      - [Li, Na, K, Ba, Sc, Y, La, Ti, Zr, Hf, V, Nb, Ta, W]
      - [Fe, Ru, Os, Co, Rh, Ir, Ni, Pd, Pt, Au, Zn, Cd]
      - [Al, Ga, Si, Ge, Sn, Pb, P, As, Sb, Bi, Te]
    electrons: 18
    site: energy
    exclude: tranas2022
  - elements: [[Li, Na, K], [Ba, Y, Al, Ga], [Si, Ge, Sn, Pb, P, As, Sb, Bi]]
    electrons: 8
    site: energy
    exclude: tranas2022

properties: [elasticity, conductivity]

learning:
  - {method: discovery, target: kappa_500K, budget: 30, batch: 2}
