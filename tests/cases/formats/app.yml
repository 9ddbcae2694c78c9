# Les messages du jardin.
fr:
  title: Le jardin et la serre  # En haut de la page.
  open: true
  order:
    - :day
    - :month
  warning: 'Attention : l''eau est coupée'
  common: &common
    save: "Enregistrer %{name}"
  other: *common
  plants:
    one: "%{count} plante"
    other: "%{count} plantes"
  about: |
    Une première ligne.
    Une seconde ligne.
  folded: >-
    Un texte long
    et replié.
