// The .fam language. One token of lookahead decides every choice, which keeps start-up short.
// Line ends inside round or square brackets are removed before the parser sees them.
// Which statement may stand in which block is checked later, where the message can say more.
grammar Fam;

file: lines EOF;
setting: expression EOF;

lines: statement? (NEWLINE statement?)*;
block: LBRACE lines RBRACE;

statement
  : AXIS axisItem (COMMA axisItem)*
  | DATA name axes? annotation? (DEFAULT value=expression)?
  | OPTION name ASSIGN value=expression
  | LET name axes? ASSIGN value=expression
  | LATENT name axes? TILDE value=expression
  | PARAM name axes? annotation? (ASSIGN value=expression)?
  | OBSERVE path parameters? TILDE value=expression (WEIGHT weight=expression)?  // y, or seen(y)
  | TARGET PLUS_ASSIGN value=expression
  | GUIDE path ASSIGN value=expression
  | INIT path ASSIGN value=expression
  | EACH name block
  | IMPORT STRING
  | DEF name parameters (ASSIGN value=expression | block)
  | DISTRIBUTION name parameters support block
  | RETURN value=expression
  | NAME parameters? ASSIGN value=expression  // a property, such as log_density
  ;

axisItem: name (ASSIGN expression (TO expression)?)?;

axes: LBRACKET axisName (COMMA axisName)* RBRACKET;
axisName: MINUS? path | ELLIPSIS;
annotation: COLON name;
support: ON name;
parameters: LPAREN (parameter (COMMA parameter)*)? RPAREN;
parameter: name annotation? (ASSIGN expression)?;

expression: sum (operation=(LESS | LESS_EQUAL | GREATER | GREATER_EQUAL | EQUAL | NOT_EQUAL) sum)?;
sum: product (operations+=(PLUS | MINUS) product)*;
product: factor (operations+=(STAR | SLASH) factor)*;
factor: MINUS factor | atom lookup* (CARET factor)?;
lookup: LBRACKET replacement (COMMA replacement)* RBRACKET;
replacement: path ASSIGN expression;
atom: NUMBER | path arguments? | LPAREN expression RPAREN;
arguments: LPAREN (argument (COMMA argument)*)? RPAREN;
argument: expression (ASSIGN expression)?;  // with '=', the first must be a name

path: name (DOT name)*;
// Keywords are contextual.
name
  : NAME | AXIS | DATA | DEFAULT | OPTION | LET | LATENT | PARAM | OBSERVE | WEIGHT | TARGET | GUIDE | INIT
  | EACH | IMPORT | DEF | DISTRIBUTION | ON | TO | RETURN
  ;

AXIS: 'axis';
DATA: 'data';
DEFAULT: 'default';
OPTION: 'option';
LET: 'let';
LATENT: 'latent';
PARAM: 'param';
OBSERVE: 'observe';
WEIGHT: 'weight';
TARGET: 'target';
GUIDE: 'guide';
INIT: 'init';
EACH: 'each';
IMPORT: 'import';
DEF: 'def';
DISTRIBUTION: 'distribution';
ON: 'on';
TO: 'to';
RETURN: 'return';

LPAREN: '(';
RPAREN: ')';
LBRACKET: '[';
RBRACKET: ']';
LBRACE: '{';
RBRACE: '}';
COMMA: ',';
COLON: ':';
TILDE: '~';
ELLIPSIS: '...';
DOT: '.';
ASSIGN: '=';
PLUS_ASSIGN: '+=';
PLUS: '+';
MINUS: '-';
STAR: '*';
SLASH: '/';
CARET: '^';
LESS: '<';
LESS_EQUAL: '<=';
GREATER: '>';
GREATER_EQUAL: '>=';
EQUAL: '==';
NOT_EQUAL: '!=';

NAME: [a-zA-Z_] [a-zA-Z0-9_]*;
NUMBER: ([0-9]+ ('.' [0-9]*)? | '.' [0-9]+) ([eE] [+\-]? [0-9]+)?;
STRING: '"' ~["\r\n]* '"';
NEWLINE: [\r\n]+;
SPACE: [ \t]+ -> skip;
COMMENT: '#' ~[\r\n]* -> skip;
STRAY: .;
