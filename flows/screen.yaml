# Find crystals that conduct heat poorly, among those that melt above 1500 K.
# All get estimates, eight get a quick conductivity, and the two leaders get the full one.
# For a real screen, name a folder of thousands of structures under `materials`.

properties: [estimates, conductivity]
settings:
  conductivity: {temperatures: [300]}

learning:
  - method: discovery
    target: kappa_300K
    where: estimated_melting_temperature > 1500
    start: 4
    batch: 2
    budget: 8
    confirm: 2
    # anchoring: true    # then the leaders are also anchored to GPAW

materials: [
  "rocksalt:LiF", "rocksalt:NaCl", "rocksalt:KI", "rocksalt:MgO", "rocksalt:CaO", "rocksalt:SrO",
  "rocksalt:BaO", "rocksalt:MgS", "rocksalt:CaS", "rocksalt:SrS", "rocksalt:BaS", "rocksalt:CaSe",
  "rocksalt:SrSe", "rocksalt:BaSe", "rocksalt:CaTe", "rocksalt:SrTe", "rocksalt:BaTe",
  "rocksalt:PbTe", "rocksalt:ScN", "zincblende:SiC", "zincblende:AlP", "zincblende:AlAs",
  "zincblende:GaP", "zincblende:InSb", "zincblende:ZnS", "zincblende:ZnSe", "zincblende:CdTe",
  "half-heusler:ZrNiSn", "half-heusler:TiCoSb", "half-heusler:NbFeSb"
]
