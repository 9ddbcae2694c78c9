<?xml version="1.0" encoding="utf-8"?>
<resources xmlns:xliff="urn:oasis:names:tc:xliff:document:1.2">
    <string name="app" translatable="false">Jardin</string>
    <!-- Un bouton -->
    <string name="water">Arroser l\'arbre et la haie</string>
    <string name="same">@string/water</string>
    <string name="hello">Bonjour <xliff:g id="name">%1$s</xliff:g>, il fait <b>très chaud</b></string>
    <string name="page"><![CDATA[Lisez <a href="aide">cette page</a>]]></string>
    <string-array name="days">
        <item>Le matin</item>
        <item>"Le  soir\n"</item>
    </string-array>
    <plurals name="plants">
        <item quantity="one">%d plante</item>
        <item quantity="other">%d plantes et arbres</item>
    </plurals>
</resources>
