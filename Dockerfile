FROM node:24-slim AS build
WORKDIR /app
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM node:24-slim
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY --from=build /app/catalog catalog
COPY --from=build /app/workers workers
# The example's handlers and agents keep their files here.
RUN mkdir .invoq .agent && chown node .invoq .agent
USER node
ENTRYPOINT ["node", "dist/cli/main.js"]
CMD ["worker"]
