export interface Order {
  customer: string;
  email: string;
  postcode: string;
  lines: { item: string; cents: number; quantity: number }[];
  shippingCents: number;
}

/** The example shop's order book. */
export const ORDERS = new Map<string, Order>([
  [
    "A-1001",
    {
      customer: "Mira Okafor",
      email: "mira@example.com",
      postcode: "10115",
      lines: [{ item: "Rain jacket", cents: 12_900, quantity: 1 }],
      shippingCents: 490,
    },
  ],
  [
    "A-1002",
    {
      customer: "Jonas Weber",
      email: "jonas@example.com",
      // On an island, where the example courier has no van.
      postcode: "27498",
      lines: [{ item: "Wool socks", cents: 1850, quantity: 3 }],
      shippingCents: 990,
    },
  ],
  [
    "A-1003",
    {
      customer: "Lena Fischer",
      email: "lena@example.com",
      postcode: "20095",
      lines: [{ item: "Walking boots", cents: 15_900, quantity: 1 }],
      shippingCents: 490,
    },
  ],
]);
