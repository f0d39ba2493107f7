# A thermaflow campaign. Run it with `thermaflow run`; running it again computes only what is new.

# Structure files (CIF, POSCAR, pymatgen JSON, extended XYZ) or folders of them, relative to this
# file; bare formulas such as NaCl; or prototypes, as here.
materials:
  - diamond:Si
  - zincblende:GaAs
  - zincblende:AlP
  - zincblende:InSb
  - rocksalt:NaCl
  - rocksalt:KBr
  - rocksalt:MgO
  - rocksalt:CaO

# sevennet is the embedded potential. Others: nequix, gpaw, vasp, or the import path of an ASE calculator.
engine: sevennet

# Add conductivity for TDEP phonons and κ(T), at some seconds a material.
properties: [bulk_modulus, cohesive_energy, elasticity]

# settings:
#   relaxation: {force_tolerance: 0.001}
#   conductivity: {temperatures: [300, 500, 700]}

# Fit the measured melting temperatures to the computed properties. `labels` may be your own table.
learning:
  - target: melting_temperature
    labels: seko2014
