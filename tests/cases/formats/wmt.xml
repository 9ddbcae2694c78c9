<dataset id="a"><doc id="1"><src lang="fr"><p><seg id="1">Le chat dort.</seg><seg id="2">Il a faim et soif.</seg></p></src></doc></dataset>
