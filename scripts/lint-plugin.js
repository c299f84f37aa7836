// The linter's own rules cannot tell `store.keys` from `map.keys`.

/** The members of a `RunStore` that name a Redis key or command. */
const PRIMITIVES = new Set(
  `keys codec commit increment readFields readOutline get getReplicated field hash list members entries lastEntryId
   score count page startingWith countStartingWith takeDue waitersDue admit listen`.split(/\s+/),
);
const IMPORTS = new Set(["Keys", "Write", "Guard", "Index"]);

const isStore = (node) => (node?.property ?? node)?.name === "store";

const noRedis = {
  create(context) {
    const refuse = (names, node) => {
      if (!names.has(node?.name)) return;
      context.report({
        node,
        message: `'${node.name}' names a Redis key or command. Use a use case of src/operations.`,
      });
    };
    // This rule knows a store by its name alone.
    const requireName = (node) => {
      if (node.type === "Identifier" && !isStore(node)) context.report({ node, message: "Name a store 'store'." });
    };
    return {
      Identifier(node) {
        if (/Store$/.test(node.typeAnnotation?.typeAnnotation.typeName?.name)) requireName(node);
      },
      MemberExpression({ object, property }) {
        if (isStore(object)) refuse(PRIMITIVES, property);
      },
      VariableDeclarator({ id, init }) {
        if (!isStore(init)) return;
        requireName(id);
        for (const { key } of id.properties ?? []) refuse(PRIMITIVES, key);
      },
      Property({ key, value, parent }) {
        if (parent.type === "ObjectPattern" && isStore(key)) requireName(value);
      },
      ImportDeclaration({ source, specifiers }) {
        if (source.value.includes("/store/")) for (const { imported } of specifiers) refuse(IMPORTS, imported);
      },
    };
  },
};

export default { meta: { name: "invoq" }, rules: { "no-redis": noRedis } };
