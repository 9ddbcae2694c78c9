<mteval><srcset setid="a"><doc docid="1"><seg id="1">Le chat dort et rêve.</seg></doc></srcset></mteval>
