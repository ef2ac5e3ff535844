import { administrationRoutes } from './administration.ts';
import { bulkRoutes } from './bulk.ts';
import { deviceRoutes } from './devices.ts';
import { listingRoutes } from './listing.ts';
import { readingRoutes } from './reading.ts';
import { sessionRoutes } from './session.ts';
import { writingRoutes } from './writing.ts';

export const API_PREFIX = '/api/v1';

export const allRoutes = [
  ...sessionRoutes,
  ...listingRoutes,
  ...readingRoutes,
  ...writingRoutes,
  ...bulkRoutes,
  ...deviceRoutes,
  ...administrationRoutes,
];
