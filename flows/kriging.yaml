# Find the stiffest of 48 crystals while computing only 14 of them.

properties: [bulk_modulus]

learning:
  - {method: kriging, target: bulk_modulus, goal: max, start: 6, batch: 2, budget: 14}

materials: [
  LiF, LiCl, LiBr, NaF, NaCl, NaI, KF, KCl, KBr, RbF, RbCl, CsI,
  BeO, MgO, CaO, SrO, BaO, MgS, CaS, SrS, BaS, SrSe, BaSe, Li2O,
  Na2O, Li2S, Na2S, MgF2, CaF2, SrF2, BaF2, Mg2Si, Mg2Ge, Be2C, SiC, Si,
  Ge, AlN, AlP, AlAs, AlSb, GaP, GaAs, GaSb, InP, InAs, InSb, PbTe
]
