// Loaded into the workers that trace. It says so once it has a span, and drops them all.
import { NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";

let hasExported = false;
const exporter = {
  export(_, done) {
    if (!hasExported) console.error("span exported");
    hasExported = true;
    done({ code: 0 });
  },
  shutdown: async () => {},
};
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
