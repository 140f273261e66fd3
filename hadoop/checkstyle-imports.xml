<?xml version="1.0"?>
<!DOCTYPE module PUBLIC "-//Checkstyle//DTD Checkstyle Configuration 1.3//EN"
    "https://checkstyle.org/dtds/configuration_1_3.dtd">
<module name="Checker">
  <module name="TreeWalker">
    <module name="ImportControl">
      <property name="file" value="${importControl}"/>
    </module>
    <module name="MatchXpath">
      <property name="query" value="//CLASS_DEF//DOT[IDENT[@text='ringcache']]
          | //INTERFACE_DEF//DOT[IDENT[@text='ringcache']]
          | //ENUM_DEF//DOT[IDENT[@text='ringcache']]
          | //ANNOTATION_DEF//DOT[IDENT[@text='ringcache']]"/>
      <message key="matchxpath.match" value="Import this class, so that its layer is checked."/>
    </module>
  </module>
</module>
