"""The half-Heusler study of Tranås, Løvvik, Tomic and Berland (2022)."""
