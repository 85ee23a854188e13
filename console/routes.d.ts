// What each route takes and answers, worked out from the generated api.d.ts.

declare namespace Routes {
  type Control = {
    [P in keyof Api.paths as P extends `/api/v1/control${infer R}` ? R : never]: Api.paths[P];
  };
  type Having<Shape> = {
    [R in keyof Control]: Control[R] extends Shape ? R : never;
  }[keyof Control];
  type Json<T> = { content: { "application/json": T } };
  type Answer<Operation> = Operation extends { responses: { 200: Json<infer T> } } ? T : never;
  type Id<R> = R extends `${string}{id}${string}` ? { id: string | number } : unknown;

  type Get = Having<{ get: object }>;
  type Got<R extends Get> = Answer<Control[R]["get"]>;
  type List = Having<{ get: { responses: { 200: Json<unknown[]> } } }>;
  type Row<R extends List> = Got<R> extends (infer T)[] ? T : never;
  /** A value of `null` is left out. */
  type Query<R extends Get> = Id<R> & {
    [K in keyof Given<R>]?: Given<R>[K] | (K extends "cursor" ? string : never) | null;
  };
  type Given<R extends Get> = NonNullable<Control[R]["get"]["parameters"]["query"]>;

  type Post = Having<{ post: { requestBody: object } }>;
  type Posted<R extends Post> = Answer<Control[R]["post"]>;
  type Body<R extends Post> = Control[R]["post"] extends { requestBody: Json<infer T> }
    ? Id<R> & Omit<T, "idempotencyKey">
    : never;

  type Path = Pick<Api.Grant, "sourceNodeId" | "targetNodeId" | "protocol" | "port">;
}
