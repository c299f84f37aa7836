// An agent that answers at once.
export const answer = ({ input }) => ({ echo: input });
