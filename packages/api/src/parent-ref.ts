/** Whether a resource's `parentRef` gives it to this operator. One without a namespace matches any. */
export function namesOperator(
  parentRef: { readonly name: string; readonly namespace?: string } | undefined,
  operator: { readonly name: string; readonly namespace: string },
): boolean {
  return (
    parentRef?.name === operator.name && (!parentRef.namespace || parentRef.namespace === operator.namespace)
  );
}
