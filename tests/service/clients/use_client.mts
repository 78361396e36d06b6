// A shop's server, written against the generated TypeScript types. Arguments: the service's address and key.
import createClient from "openapi-fetch";
import type { paths } from "./endcap.js";

declare const process: { argv: string[] };

const [baseUrl, key] = process.argv.slice(2);
const client = createClient<paths>({ baseUrl, headers: { Authorization: `Bearer ${key}` } });

const first = await client.POST("/v1/recommend", { body: { n: 3 } });
const blocked = first.data!.items[0].item_id;
const receipt = await client.POST("/v1/events", {
  body: { events: [{ event: "view", visitor_id: "from-typescript", item_id: blocked }] },
});
await client.PUT("/v1/rules/{name}", {
  params: { path: { name: "typescript" } },
  body: { action: "block", items: [blocked] },
});
const second = await client.POST("/v1/recommend", { body: { n: 3 } });
// @ts-expect-error: n is a number
const refused = await client.POST("/v1/recommend", { body: { n: "three" } });

const listed = second.data!.items.map((item) => item.item_id);
console.log(JSON.stringify({ blocked, accepted: receipt.data!.accepted, listed, error: refused.error!.error.code }));
