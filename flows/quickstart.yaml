# Twenty compounds of the melting table in their textbook structures: relax each, compute its
# properties with the embedded potential, then learn the measured melting temperature from them.
materials:
  - diamond:Si
  - diamond:Ge
  - zincblende:SiC
  - zincblende:AlP
  - zincblende:AlAs
  - zincblende:GaP
  - zincblende:GaAs
  - zincblende:InP
  - zincblende:InSb
  - rocksalt:LiF
  - rocksalt:NaF
  - rocksalt:NaCl
  - rocksalt:KCl
  - rocksalt:KBr
  - rocksalt:MgO
  - rocksalt:CaO
  - rocksalt:SrO
  - rocksalt:PbS
  - fluorite:CaF2
  - antifluorite:Li2O
engine: sevennet
properties: [bulk_modulus, cohesive_energy, elasticity, conductivity]
settings:
  conductivity:
    only: [Si, NaCl] # some seconds each; remove this line for all twenty
learning:
  - target: melting_temperature
    labels: seko2014
