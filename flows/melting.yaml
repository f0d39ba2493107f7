# The melting study of Seko, Maekawa, Tsuda and Tanaka (2014), from crystals to models.
# Each formula starts from the crystal that ships with thermaflow. To choose among your own
# polymorphs or a database's, give one of these:
#
# structure_search: {folder: structures/}
# structure_search: {materials_project: true}    # with MP_API_KEY set

properties: [bulk_modulus, clamped_modulus, cohesive_energy]

learning:
  - {name: ols, model: ols, predictors: full, target: melting_temperature, labels: seko2014}
  - {name: pls, model: pls, predictors: full, target: melting_temperature, labels: seko2014}
  - {name: svr, model: svr, predictors: full, target: melting_temperature, labels: seko2014}
  - {name: gpr, model: gpr, predictors: full, target: melting_temperature, labels: seko2014}
  - {name: stepwise, model: stepwise, predictors: clamped, target: melting_temperature, labels: seko2014}
  - {name: best, model: best, predictors: melting, target: melting_temperature, labels: seko2014}

engine: {functional: PBE}    # as in the paper
materials: [
  # With no label, so predicted only
  "diamond:C", "zincblende:BN", GaN, Mg3N2,
  # The paper's table
  Al, Al2O3, Al2S3, Al2Te3, Al4C3, AlAs, AlBr3, AlCl3, AlI3, AlN, AlP, AlSb, As, As2O3, As2O5,
  As2S3, As2Se3, As2Te3, As4S4, AsBr3, AsI3, Ba, BaBr2, BaCl2, BaF2, BaH2, BaI2, BaO, BaS, BaSe,
  BaSi2, Be, Be2C, Be3N2, BeBr2, BeCl2, BeF2, BeI2, BeO, Bi, Bi2O3, Bi2O4, Bi2S3, Bi2Te3, BiBr3,
  BiCl3, BiF3, BiF5, BiI3, Ca, Ca3N2, CaBr2, CaC2, CaCl2, CaF2, CaH2, CaI2, CaO, CaS, CaSi, CaSi2,
  Cs, Cs2O, Cs2S, CsBr, CsCl, CsF, CsH, CsI, CsO2, Ga, Ga2O3, Ga2S3, Ga2Se3, GaAs, GaBr3, GaCl2,
  GaCl3, GaI3, GaP, GaS, GaSb, GaSe, GaTe, Ge, GeBr2, GeBr4, GeF2, GeI2, GeI4, GeO2, GeS, GeS2,
  GeSe, GeTe, I2, I2O4, IBr, ICl, In, In2O3, In2S3, In2Se3, In2Te3, InAs, InBr3, InCl, InF3, InI,
  InI3, InN, InP, InS, InSb, K, K2O, K2O2, K2S, K2Se, KBr, KCl, KF, KH, KI, KO2, Li, Li2O, Li2S,
  Li3N, LiBr, LiCl, LiF, LiH, LiI, Mg, Mg2Ge, Mg2Si, Mg2Sn, Mg3As2, Mg3Sb2, MgBr2, MgCl2, MgF2,
  MgH2, MgI2, MgO, MgS, Na, Na2O, Na2O2, Na2S, NaBr, NaCl, NaF, NaH, NaI, NaO2, P, P2I4, P2O5,
  P2S3, P2S5, P4S3, P4S7, PI3, Pb, Pb3O4, PbBr2, PbCl2, PbF2, PbI2, PbO, PbS, PbSe, PbTe, Rb,
  Rb2O, Rb2O2, Rb2S, Rb2Se, RbBr, RbCl, RbF, RbH, RbI, RbN3, RbO2, S, S4N4, SO3, Sb, Sb2O3, Sb2S3,
  Sb2Se3, Sb2Te3, SbBr3, SbCl3, SbF3, SbI3, Se, SeBr4, SeO2, SeO3, Si, Si2I6, Si3N4, SiC, SiI4,
  SiS2, Sn, Sn4P3, SnBr2, SnBr4, SnCl2, SnF2, SnI4, SnO, SnO2, SnP, SnS, SnSe, SnSe2, SnTe, Sr,
  SrBr2, SrCl2, SrF2, SrH2, SrI2, SrO, SrS, SrSe, SrSi2, Te, TeCl4, TeF4, TeI4, TeO2, TeO3, Tl,
  Tl2O, Tl2O3, Tl2S, TlBr, TlCl, TlF, TlI, TlSe
]
