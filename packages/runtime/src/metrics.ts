import { Registry } from '@prometheus-io/client';

/** Every metric of this process. */
export const registry = new Registry();
