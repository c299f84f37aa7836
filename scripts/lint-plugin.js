// The linter's own rules cannot tell `store.keys` from `map.keys`.

/** The members of a `RunStore` that name a Redis key or command. */
const PRIMITIVES = new Set(
  `keys codec commit increment readFields readOutline get getReplicated field hash list members entries lastEntryId
   score count page startingWith countStartingWith takeDue waitersDue admit listen`.split(/\s+/),
);
const TYPES = new Set(["Write", "Guard", "Index"]);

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
    return {
      MemberExpression({ object, property }) {
        if (isStore(object)) refuse(PRIMITIVES, property);
      },
      VariableDeclarator({ id, init }) {
        if (isStore(init)) for (const { key } of id.properties ?? []) refuse(PRIMITIVES, key);
      },
      ImportDeclaration({ source, specifiers }) {
        if (source.value.includes("/store/")) for (const { imported } of specifiers) refuse(TYPES, imported);
      },
    };
  },
};

export default { meta: { name: "invoq" }, rules: { "no-redis": noRedis } };
